//! Archives, known by their content and streamed into units.
