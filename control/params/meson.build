params = declare_dependency(dependencies: base)
