//! Named checks that find at build time what would make a node ignore the image or break.
