//! Pictures, made to fit what every provider takes.

use std::{io::Cursor, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, metadata::Orientation};
use serde::{Deserialize, Serialize};

const LONGEST_SIDE: u32 = 2000;
/// Well under any provider's limit, since each picture is sent again with every request.
const LARGEST_SENT: usize = 2 << 20;
const MOST_PIXELS: u64 = 100_000_000;

/// A picture that a model can be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Picture {
    /// Where it came from, and its size.
    pub caption: String,
    /// Such as `image/png`.
    pub media_type: String,
    /// Its bytes, in base64.
    pub data: Arc<str>,
}

impl Picture {
    /// Whether a file that starts like this is a PNG, JPEG, GIF or WebP.
    pub fn starts(bytes: &[u8]) -> bool {
        image::guess_format(bytes).is_ok_and(|format| format.reading_enabled())
    }

    /// Decodes it whole, since a broken picture would be refused with the request. This takes a while.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("it can't be read as a picture: {error}");
        let format = image::guess_format(bytes).map_err(unreadable)?;
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(unreadable)?;
        let (width, height) = decoder.dimensions();
        if u64::from(width) * u64::from(height) > MOST_PIXELS {
            return Err(format!(
                "it has {width}x{height} pixels; scale it to under {} million",
                MOST_PIXELS / 1_000_000
            ));
        }
        let orientation = decoder.orientation().map_err(unreadable)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
        let mut caption = format!("{name}, {width}x{height}");
        let is_too_wide = width.max(height) > LONGEST_SIDE;
        // A GIF may be animated, which is refused.
        if !is_too_wide
            && bytes.len() <= LARGEST_SENT
            && format != ImageFormat::Gif
            && orientation == Orientation::NoTransforms
        {
            return Ok(Self::of(caption, format, bytes));
        }
        if is_too_wide {
            image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
            caption += &format!(", scaled to {}x{}", image.width(), image.height());
        }
        image.apply_orientation(orientation);
        let (format, bytes) = encode(&image, format).map_err(unreadable)?;
        Ok(Self::of(caption, format, &bytes))
    }

    fn of(caption: String, format: ImageFormat, bytes: &[u8]) -> Self {
        Self { caption, media_type: format.to_mime_type().into(), data: BASE64_STANDARD.encode(bytes).into() }
    }
}

/// As PNG, which keeps small print legible, unless it is a photograph or that would be too large.
fn encode(image: &DynamicImage, original: ImageFormat) -> ImageResult<(ImageFormat, Vec<u8>)> {
    let mut bytes = Vec::new();
    if original != ImageFormat::Jpeg {
        image.write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= LARGEST_SENT {
            return Ok((ImageFormat::Png, bytes));
        }
        bytes.clear();
    }
    image.to_rgb8().write_to(&mut Cursor::new(&mut bytes), ImageFormat::Jpeg)?;
    Ok((ImageFormat::Jpeg, bytes))
}
