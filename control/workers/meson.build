workers = declare_dependency(dependencies: base)
