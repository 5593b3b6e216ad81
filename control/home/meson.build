home = declare_dependency(dependencies: base)
