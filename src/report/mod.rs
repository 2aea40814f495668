//! Snapshots as text, CSV and JSON.
