"""Prints all that the kernel says of each entry below the working directory."""
import hashlib
import os
import stat

first_names = {}


def show(path):
    info = os.lstat(path)
    is_directory = stat.S_ISDIR(info.st_mode)
    if is_directory:
        content = None
    elif stat.S_ISLNK(info.st_mode):
        content = os.readlink(path)
    else:
        with open(path, "rb") as file:
            content = hashlib.sha256(file.read()).hexdigest()
    names = sorted(os.listxattr(path, follow_symlinks=False))
    xattrs = [(name, os.getxattr(path, name, follow_symlinks=False)) for name in names]
    first_name = first_names.setdefault(info.st_ino, path)
    print(path, oct(info.st_mode), info.st_uid, info.st_gid, info.st_mtime, info.st_nlink, first_name, content, xattrs)
    for name in sorted(os.listdir(path)) if is_directory else []:
        show(path + b"/" + name)


show(b".")
