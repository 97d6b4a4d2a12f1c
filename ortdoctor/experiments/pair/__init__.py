"""The experiments of `ortdoctor compare`, on two models or two runtimes."""
