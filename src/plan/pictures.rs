//! Decoding and downscaling: the step between planning and preview that needs the pixels.

use std::io::Cursor;
use std::sync::Mutex;

use fast_image_resize::{ResizeOptions, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};
use rayon::prelude::*;
use vac_adapters::media::{self, Format};
use vac_adapters::{Intent, Item, Kind, Picture, Session, Source, counted};

use super::Revision;
use super::media::Treatment;
use crate::{OrFail, Result};

/// Twice a full-page screenshot of 1,280 by 50,000.
const MAX_PIXELS: u64 = 128_000_000;
/// Larger images are decoded one at a time, however many cores there are.
const LARGE_PIXELS: u64 = 16_000_000;
static LARGE_DECODE: Mutex<()> = Mutex::new(());
const JPEG_QUALITY: u8 = 85;

/// Carries the treatments out on the revision, and says what they did.
pub fn treat(revision: &mut Revision, treatments: &[Treatment], mut intents: Vec<Intent>) -> Result<()> {
    let (session, log, spared) = (&revision.session, &revision.draft, revision.spared());
    let realise = |treatment: &Treatment| match *treatment {
        Treatment::Remove(item) => Ok(Intent::RemoveMedia(item)),
        Treatment::Fit { item, edge, bytes } => {
            let original = media::decode(&log.read(session.items[item].span)?);
            Ok(fit(original, &session.items[item], edge, bytes / 4 * 3)
                .map_or(Intent::RemoveMedia(item), |picture| Intent::ReplaceImage(item, picture)))
        }
    };
    let is_free = |treatment: &&Treatment| {
        let (Treatment::Remove(item) | Treatment::Fit { item, .. }) = **treatment;
        !spared(&session.items[item]) && !session.items[item].fixed
    };
    let realised: std::io::Result<Vec<_>> = treatments.par_iter().filter(is_free).map(realise).collect();
    let realised = realised.or_fail("read", &revision.source().location.log)?;

    let removed = |kind| {
        realised
            .iter()
            .filter(|intent| matches!(intent, Intent::RemoveMedia(id) if session.items[*id].kind == kind))
            .count()
    };
    let (images, documents) = (removed(Kind::Image), removed(Kind::Document));
    let lines = [
        (images, format!("replace {} with a note", counted(images, "image"))),
        (documents, format!("replace {} with a note", counted(documents, "document"))),
        (
            realised.len() - images - documents,
            format!("downscale or re-encode {}", counted(realised.len() - images - documents, "image")),
        ),
    ];
    revision.changes.extend(lines.into_iter().filter(|(count, _)| *count > 0).map(|(_, line)| line));
    intents.extend(realised);
    revision.apply(&intents)
}

/// Damage in the middle of an image shows only in a full decode, which is too slow for every
/// session. So it is done where the API has complained of an image.
pub fn inspect(session: &mut Session, log: &dyn Source) {
    if session.refusal.as_ref().is_some_and(|refusal| refusal.text.contains("image")) {
        for item in session.items.iter_mut().filter(|item| item.is_sent() && item.kind == Kind::Image) {
            if let Some(image) = item.media.as_mut().filter(|image| !image.linked) {
                image.damaged |=
                    log.read(item.span).is_ok_and(|json| decode(&media::decode(&json)).is_none());
            }
        }
    }
}

fn pixels((width, height): (u32, u32)) -> u64 {
    u64::from(width) * u64::from(height)
}

fn decode(bytes: &[u8]) -> Option<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok()?.into_decoder().ok()?;
    (pixels(decoder.dimensions()) <= MAX_PIXELS && decoder.total_bytes() <= 4 * MAX_PIXELS).then_some(())?;
    let orientation = decoder.orientation().ok();
    let mut image = DynamicImage::from_decoder(decoder).ok()?;
    orientation.into_iter().for_each(|orientation| image.apply_orientation(orientation));
    Some(image)
}

/// `None` if the bytes are no image.
fn fit(original: Vec<u8>, item: &Item, max_edge: u32, max_bytes: u64) -> Option<Picture> {
    let (known, format) = (item.media.as_ref()?, Format::of(&original));
    if !known.damaged && known.longest_edge() <= max_edge && original.len() as u64 <= max_bytes {
        return Some(Picture { format: format?, bytes: original });
    }
    let _turn = known.pixels.is_none_or(|size| pixels(size) > LARGE_PIXELS).then(|| LARGE_DECODE.lock());
    let image = DynamicImage::from(decode(&original)?.into_rgba8());
    let mut edge = max_edge.min(image.width().max(image.height()));
    while edge > 0 {
        let scaled = scale(&image, edge)?;
        let lossless = (format != Some(Format::Jpeg)).then(|| encode_png(&scaled)).flatten();
        let fits = |picture: &Picture| picture.bytes.len() as u64 <= max_bytes;
        if let Some(picture) = lossless.filter(fits).or_else(|| encode_jpeg(&scaled).filter(fits)) {
            return Some(picture);
        }
        edge = edge * 3 / 4;
    }
    None
}

fn is_opaque(image: &DynamicImage) -> bool {
    image.as_rgba8().is_some_and(|image| image.pixels().all(|pixel| pixel[3] == u8::MAX))
}

fn scale(image: &DynamicImage, edge: u32) -> Option<DynamicImage> {
    let longest = image.width().max(image.height());
    let side = |pixels: u32| (u64::from(pixels) * u64::from(edge) / u64::from(longest)).max(1) as u32;
    let mut scaled = DynamicImage::new_rgba8(side(image.width()), side(image.height()));
    // Weighing by alpha takes a second copy of the image.
    let options = ResizeOptions::new().use_alpha(!is_opaque(image));
    Resizer::new().resize(image, &mut scaled, &options).ok()?;
    Some(scaled)
}

fn encode_png(image: &DynamicImage) -> Option<Picture> {
    let mut bytes = Cursor::new(Vec::new());
    if is_opaque(image) {
        image.to_rgb8().write_to(&mut bytes, ImageFormat::Png)
    } else {
        image.write_to(&mut bytes, ImageFormat::Png)
    }
    .ok()?;
    Some(Picture { format: Format::Png, bytes: bytes.into_inner() })
}

/// JPEG has no transparency, so the image goes on white.
fn encode_jpeg(image: &DynamicImage) -> Option<Picture> {
    let source = image.as_rgba8()?;
    let on_white = RgbImage::from_fn(source.width(), source.height(), |x, y| {
        let [red, green, blue, alpha] = source.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|channel| ((channel * alpha + 255 * (255 - alpha)) / 255) as u8))
    });
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&on_white).ok()?;
    Some(Picture { format: Format::Jpeg, bytes })
}
