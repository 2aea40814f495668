//! What the operators and two-argument functions of a formula compute.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    RatioOrZero,
}

impl Operator {
    /// NaN stands for "unknown", and spreads to every result that depends on it.
    pub fn apply(self, left: f64, right: f64) -> f64 {
        let settled = self.settled_by(left).or_else(|| self.settled_by(right));
        if let Some(result) = settled {
            return result;
        }
        if left.is_nan() || right.is_nan() {
            return f64::NAN;
        }
        match self {
            Self::Or => 0.0,
            Self::And => 1.0,
            Self::Xor => ((left == 0.0) != (right == 0.0)).into(),
            Self::Less => (left < right).into(),
            Self::Greater => (left > right).into(),
            Self::AtMost => (left <= right).into(),
            Self::AtLeast => (left >= right).into(),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide if right == 0.0 => f64::NAN,
            Self::RatioOrZero if right == 0.0 => 0.0,
            Self::Divide | Self::RatioOrZero => left / right,
            Self::Remainder => left.trunc() % right.trunc(),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }

    /// The result, if one operand decides it whatever the other is.
    pub fn settled_by(self, operand: f64) -> Option<f64> {
        match self {
            Self::Or if operand != 0.0 && !operand.is_nan() => Some(1.0),
            Self::And if operand == 0.0 => Some(0.0),
            _ => None,
        }
    }
}
