//! Turns handlers and drop-ins into the files that wire them into containerd.
