//! `oci/`: the overlay image, as an OCI layout.
