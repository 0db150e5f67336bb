//! Op codes. They are ggml's order of January 2026, frozen: later ggml versions renumber theirs.

pub const ADD_ID: u8 = 3;
pub const MUL_MAT: u8 = 29;
pub const MUL_MAT_ID: u8 = 30;
pub const GET_ROWS: u8 = 40;
/// An op that the table lacks; its name is in the record's trailer.
pub const NAMED_IN_TRAILER: u8 = 255;

#[rustfmt::skip]
pub const NAMES: [&str; 95] = [
    "NONE", "DUP", "ADD", "ADD_ID", "ADD1", "ACC", "SUB", "MUL", "DIV", "SQR", "SQRT", "LOG",
    "SIN", "COS", "SUM", "SUM_ROWS", "CUMSUM", "MEAN", "ARGMAX", "COUNT_EQUAL", "REPEAT",
    "REPEAT_BACK", "CONCAT", "SILU_BACK", "NORM", "RMS_NORM", "RMS_NORM_BACK", "GROUP_NORM",
    "L2_NORM", "MUL_MAT", "MUL_MAT_ID", "OUT_PROD", "SCALE", "SET", "CPY", "CONT", "RESHAPE",
    "VIEW", "PERMUTE", "TRANSPOSE", "GET_ROWS", "GET_ROWS_BACK", "SET_ROWS", "DIAG",
    "DIAG_MASK_INF", "DIAG_MASK_ZERO", "SOFT_MAX", "SOFT_MAX_BACK", "ROPE", "ROPE_BACK",
    "CLAMP", "CONV_TRANSPOSE_1D", "IM2COL", "IM2COL_BACK", "IM2COL_3D", "CONV_2D", "CONV_3D",
    "CONV_2D_DW", "CONV_TRANSPOSE_2D", "POOL_1D", "POOL_2D", "POOL_2D_BACK", "UPSCALE", "PAD",
    "PAD_REFLECT_1D", "ROLL", "ARANGE", "TIMESTEP_EMBEDDING", "ARGSORT", "TOP_K", "LEAKY_RELU",
    "TRI", "FILL", "FLASH_ATTN_EXT", "FLASH_ATTN_BACK", "SSM_CONV", "SSM_SCAN", "WIN_PART",
    "WIN_UNPART", "GET_REL_POS", "ADD_REL_POS", "RWKV_WKV6", "GATED_LINEAR_ATTN", "RWKV_WKV7",
    "SOLVE_TRI", "UNARY", "MAP_CUSTOM1", "MAP_CUSTOM2", "MAP_CUSTOM3", "CUSTOM",
    "CROSS_ENTROPY_LOSS", "CROSS_ENTROPY_LOSS_BACK", "OPT_STEP_ADAMW", "OPT_STEP_SGD", "GLU",
];

pub fn code(name: &str) -> Option<u8> {
    NAMES.iter().position(|known| *known == name).map(|code| code as u8)
}

/// Whether the op picks rows or slices by expert id.
#[inline]
pub fn is_routed(code: u8) -> bool {
    code == MUL_MAT_ID || code == ADD_ID
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_the_tracers() {
        assert_eq!(code("ADD_ID"), Some(ADD_ID));
        assert_eq!(code("MUL_MAT"), Some(29));
        assert_eq!(code("MUL_MAT_ID"), Some(MUL_MAT_ID));
        assert_eq!(code("GET_ROWS"), Some(GET_ROWS));
        assert_eq!(code("GLU"), Some(94));
    }
}
