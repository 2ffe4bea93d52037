package document

import (
	"bytes"
	"encoding/binary"
	"image"
)

// A turn says how to set a picture upright: first the flips, then the swap of its axes.
type turn struct{ flipX, flipY, swap bool }

var upright turn

// turns are by the value of Exif's orientation tag.
var turns = map[uint16]turn{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {swap: true},
	6: {flipY: true, swap: true},
	7: {flipX: true, flipY: true, swap: true},
	8: {flipX: true, swap: true},
}

func (t turn) apply(picture *image.RGBA) *image.RGBA {
	if t == upright {
		return picture
	}
	width, height := picture.Rect.Dx(), picture.Rect.Dy()
	bounds := picture.Rect
	if t.swap {
		bounds = image.Rect(0, 0, height, width)
	}
	turned := image.NewRGBA(bounds)
	for y := range height {
		for x := range width {
			toX, toY := x, y
			if t.flipX {
				toX = width - 1 - x
			}
			if t.flipY {
				toY = height - 1 - y
			}
			if t.swap {
				toX, toY = toY, toX
			}
			turned.SetRGBA(toX, toY, picture.RGBAAt(x, y))
		}
	}
	return turned
}

const (
	exifHeader     = "Exif\x00\x00"
	orientationTag = 0x0112
	exifEntryBytes = 12
)

// orientation reads a picture's Exif data. Without any that makes sense, it is upright.
func orientation(kind string, data []byte) turn {
	exif := bytes.TrimPrefix(findExif(kind, data), []byte(exifHeader))
	if len(exif) < 8 {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(exif, uint64(order.Uint32(exif[4:])))
	if len(directory) < 2 {
		return upright
	}
	entries := directory[2:]
	for left := order.Uint16(directory); left > 0 && len(entries) >= exifEntryBytes; left-- {
		if order.Uint16(entries) == orientationTag {
			return turns[order.Uint16(entries[8:])]
		}
		entries = entries[exifEntryBytes:]
	}
	return upright
}

// findExif walks a file's segments, and returns the file from its Exif data on.
func findExif(kind string, data []byte) []byte {
	switch kind {
	case "image/tiff":
		return data
	case "image/jpeg":
		const app1, startOfScan = 0xe1, 0xda
		for rest := skip(data, 2); len(rest) > 4 && rest[0] == 0xff && rest[1] != startOfScan; {
			if rest[1] == app1 && bytes.HasPrefix(rest[4:], []byte(exifHeader)) {
				return rest[4:]
			}
			rest = skip(rest, 2+uint64(binary.BigEndian.Uint16(rest[2:])))
		}
	case "image/png":
		for rest := skip(data, 8); len(rest) > 8; {
			if string(rest[4:8]) == "eXIf" {
				return rest[8:]
			}
			rest = skip(rest, 12+uint64(binary.BigEndian.Uint32(rest)))
		}
	case "image/webp":
		for rest := skip(data, 12); len(rest) > 8; {
			if string(rest[:4]) == "EXIF" {
				return rest[8:]
			}
			size := uint64(binary.LittleEndian.Uint32(rest[4:]))
			rest = skip(rest, 8+size+size%2)
		}
	}
	return nil
}

func skip(data []byte, n uint64) []byte { return data[min(n, uint64(len(data))):] }
