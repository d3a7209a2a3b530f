"""Kubernetes objects from JSON and YAML files, in whatever form people save them."""

from nodetide.kube.files.objects import FileObject, read_files

__all__ = ["FileObject", "read_files"]
