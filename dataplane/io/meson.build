io = declare_dependency(dependencies: base)
