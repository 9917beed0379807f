//! Images and PDFs. Different seeds give different bytes.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{GrayImage, ImageFormat};

use super::filler;

#[derive(Clone)]
pub struct Picture {
    pub bytes: Vec<u8>,
    /// `png` or `jpeg`.
    pub format: &'static str,
    pub width: u32,
    pub height: u32,
}

impl Picture {
    /// Nearly blank, so that it is small at any size.
    pub fn png(width: u32, height: u32, seed: u64) -> Self {
        Self::encode(&marked(width, height, seed), ImageFormat::Png)
    }

    pub fn jpeg(width: u32, height: u32, seed: u64) -> Self {
        Self::encode(&marked(width, height, seed), ImageFormat::Jpeg)
    }

    /// A PNG that does not compress: it takes one byte a pixel.
    pub fn noisy(width: u32, height: u32, seed: u64) -> Self {
        let pixels = filler::noise(&format!("picture {seed}"), (width * height) as usize);
        let image = GrayImage::from_raw(width, height, pixels).unwrap();
        Self::encode(&image, ImageFormat::Png)
    }

    pub fn base64(&self) -> String {
        base64(&self.bytes)
    }

    pub fn media_type(&self) -> String {
        format!("image/{}", self.format)
    }

    pub fn tokens(&self) -> usize {
        (self.width.div_ceil(28) * self.height.div_ceil(28)).min(4784) as usize
    }

    fn encode(image: &GrayImage, format: ImageFormat) -> Self {
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format).unwrap();
        Self {
            bytes: bytes.into_inner(),
            format: format.to_mime_type().trim_start_matches("image/"),
            width: image.width(),
            height: image.height(),
        }
    }
}

/// Grey, with a strip of noise on top that differs even after JPEG compression.
fn marked(width: u32, height: u32, seed: u64) -> GrayImage {
    let area = (width * height) as usize;
    let mut pixels = vec![200; area];
    let strip = filler::noise(&format!("picture {seed}"), area.min(512));
    pixels[..strip.len()].copy_from_slice(&strip);
    GrayImage::from_raw(width, height, pixels).unwrap()
}

/// A well-formed PDF of blank pages.
pub fn pdf(pages: usize) -> Vec<u8> {
    let kids: Vec<_> = (0..pages).map(|page| format!("{} 0 R", page + 3)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Count {pages} /Kids [{}] >>", kids.join(" ")),
    ];
    let page = "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] >>";
    objects.resize(pages + 2, page.into());

    let size = objects.len() + 1;
    let mut body = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", body.len());
        body += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let start = body.len();
    format!("{body}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n").into_bytes()
}

pub fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}
