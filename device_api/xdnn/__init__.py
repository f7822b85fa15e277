"""The xdnn operator library: a module of declarations for each family of operators."""
