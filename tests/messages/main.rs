//! Messages as a program holds them, alone and in batches, and what each one costs.

mod alignment;
mod batches;
mod conversions;
mod cost;
mod destructors;
mod text;
