package document

import (
	"bytes"
	"context"
	"image"
	_ "image/gif" // the blank imports register their decoders
	"image/jpeg"
	"image/png"
	"math"
	"net/http"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"

	"github.com/parley/parley/internal/base/words"
)

const (
	// maxSide and maxPictureBytes are within what every provider takes, also in a request with many pictures.
	maxSide         = 2000
	maxPictureBytes = 3 << 20
	// A JPEG takes less memory for each pixel than the other formats do.
	maxJPEGMegapixels = 70
	maxMegapixels     = 40
)

var (
	sendableTypes    = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}
	convertibleTypes = []string{"image/bmp", "image/tiff"}
	// brands name the pictures among the files that start like an MP4 video.
	brands = map[string]string{"heic": "heic", "heix": "heic", "heim": "heic", "heis": "heic", "hevc": "heic", "hevx": "heic",
		"mif1": "heif", "msf1": "heif", "avif": "avif", "avis": "avif"}
)

// PictureType returns a picture's media type by its content, or "" for any other file.
func PictureType(data []byte) string {
	head := string(data[:min(len(data), 32)])
	kind := http.DetectContentType(data)
	switch {
	case (kind == "image/bmp" || kind == "image/gif") && bytes.IndexByte(data, 0) < 0: // text may start with their marks
		return ""
	case kind == "image/bmp", slices.Contains(sendableTypes, kind):
		return kind
	case strings.HasPrefix(head, "II*\x00"), strings.HasPrefix(head, "MM\x00*"):
		return "image/tiff"
	case strings.HasPrefix(head, "\xff\x0a"), strings.HasPrefix(head, "\x00\x00\x00\x0cJXL "):
		return "image/jxl"
	case len(head) >= 12 && head[4:8] == "ftyp" && brands[head[8:12]] != "":
		return "image/" + brands[head[8:12]]
	}
	return ""
}

// A Picture is one that models take: upright, of a common format, and not too large.
type Picture struct {
	Type string
	Data []byte
	// Changed means that Data is not the original.
	Changed bool
}

// Fit makes a [Picture] of a file. One that needs no change is not decoded, and
// the provider judges it. What is wrong with the file is a [*Problem].
func Fit(ctx context.Context, data []byte) (fitted Picture, err error) {
	kind := PictureType(data)
	if kind == "" {
		return Picture{}, problem(words.PictureUnknown)
	}
	sendable := slices.Contains(sendableTypes, kind)
	if !sendable && !slices.Contains(convertibleTypes, kind) {
		return Picture{}, problem(words.PictureFormat, strings.ToUpper(strings.TrimPrefix(kind, "image/")))
	}
	turn := orientation(kind, data)
	if sendable && turn == upright && len(data) <= maxPictureBytes {
		size, _, _ := image.DecodeConfig(bytes.NewReader(data)) // providers know variants that these decoders do not
		if max(size.Width, size.Height) <= maxSide {
			return Picture{Type: kind, Data: data}, nil
		}
	}
	err = contained(ctx, func(ctx context.Context) error {
		original, err := decodePicture(ctx, kind, data)
		if err != nil {
			return err
		}
		fitted, err = encode(turn.apply(shrink(original)), kind != "image/jpeg")
		return err
	})
	return fitted, err
}

func decodePicture(ctx context.Context, kind string, data []byte) (image.Image, error) {
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	limit := maxMegapixels
	if kind == "image/jpeg" {
		limit = maxJPEGMegapixels
	}
	if float64(size.Width)*float64(size.Height) > float64(limit)*1e6 {
		return nil, problem(words.PictureTooBig, limit)
	}
	picture, _, err := image.Decode(timedReader{ctx, bytes.NewReader(data)})
	return picture, err
}

// shrink scales a picture to fit maxSide. No step more than halves it, so that every pixel counts.
func shrink(picture image.Image) *image.RGBA {
	for {
		size := picture.Bounds().Size()
		long := max(size.X, size.Y, 1)
		next := min(long, max(maxSide, long/2))
		side := func(n int) int { return max(1, int(math.Round(float64(n)*float64(next)/float64(long)))) }
		smaller := image.NewRGBA(image.Rect(0, 0, side(size.X), side(size.Y)))
		draw.ApproxBiLinear.Scale(smaller, smaller.Rect, picture, picture.Bounds(), draw.Src, nil)
		if next <= maxSide {
			return smaller
		}
		picture = smaller
	}
}

// encode keeps screenshots and drawings lossless while they fit.
func encode(picture *image.RGBA, lossless bool) (Picture, error) {
	var out bytes.Buffer
	if lossless {
		encoder := png.Encoder{CompressionLevel: png.BestSpeed}
		err := encoder.Encode(&out, picture)
		if err != nil || out.Len() <= maxPictureBytes {
			return Picture{"image/png", out.Bytes(), true}, err
		}
	}
	opaque := image.NewRGBA(picture.Rect)
	draw.Draw(opaque, opaque.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Rect, picture, image.Point{}, draw.Over)
	for quality := 85; ; quality -= 25 {
		out.Reset()
		err := jpeg.Encode(&out, opaque, &jpeg.Options{Quality: quality})
		if err != nil || out.Len() <= maxPictureBytes || quality < 25 {
			return Picture{"image/jpeg", out.Bytes(), true}, err
		}
	}
}
