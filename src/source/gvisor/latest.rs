//! Resolves `latest` through gVisor's signed apt index.
