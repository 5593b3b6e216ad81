port = declare_dependency(dependencies: base)
