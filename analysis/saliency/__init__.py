"""The files and pictures of the saliency command."""
