drivers = declare_dependency(dependencies: base)
