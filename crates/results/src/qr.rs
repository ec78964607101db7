//! A link as a QR code.

use qrcodegen::QrCodeEcc;

/// The margin that scanners need, in modules.
const QUIET_ZONE: i32 = 4;

pub struct QrCode {
    /// In modules, with the margin.
    pub side: i32,
    /// The dark modules, as an SVG path.
    pub path: String,
}

impl QrCode {
    /// `None` where no code holds so much.
    pub fn of(link: &str) -> Option<Self> {
        let code = qrcodegen::QrCode::encode_text(link, QrCodeEcc::Low).ok()?;
        let modules = (0..code.size()).flat_map(|y| (0..code.size()).map(move |x| (x, y)));
        let square = |(x, y): (i32, i32)| format!("M{} {}h1v1h-1z", x + QUIET_ZONE, y + QUIET_ZONE);
        let path = modules.filter(|&(x, y)| code.get_module(x, y)).map(square).collect();
        Some(Self { side: code.size() + 2 * QUIET_ZONE, path })
    }
}
