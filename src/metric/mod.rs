//! Values derived from counts, by formula.
