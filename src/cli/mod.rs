//! Arguments, progress and printing. No other module prints.
