flow = declare_dependency(dependencies: base)
