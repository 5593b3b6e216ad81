manager = declare_dependency(dependencies: base)
