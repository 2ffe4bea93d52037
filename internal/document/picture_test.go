package document

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
)

// photo is black, with a white quarter at the top left as it is stored.
func photo(t *testing.T, width, height int, orientation byte) []byte {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(picture, image.Rect(0, 0, width/2, height/2), image.White, image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := jpeg.Encode(&file, picture, nil); err != nil {
		t.Fatal(err)
	}
	exif := "\xff\xe1\x00\x22Exif\x00\x00II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + string(orientation) + "\x00\x00\x00\x00\x00\x00\x00"
	return slices.Insert(file.Bytes(), 2, []byte(exif)...)
}

func fit(t *testing.T, data []byte) (Picture, image.Image) {
	t.Helper()
	fitted, err := Fit(t.Context(), data)
	if err != nil {
		t.Fatal(err)
	}
	picture, format, err := image.Decode(bytes.NewReader(fitted.Data))
	if err != nil || fitted.Type != "image/"+format {
		t.Fatalf("%s is %s (%v)", fitted.Type, format, err)
	}
	return fitted, picture
}

func TestPhotosAreTurnedUpright(t *testing.T) {
	// Where the white quarter is shown, by Exif's definition of each value.
	for orientation, white := range map[byte]image.Point{1: {5, 5}, 2: {55, 5}, 3: {55, 35}, 4: {5, 35}, 5: {5, 5}, 6: {35, 5}, 7: {35, 55}, 8: {5, 55}} {
		fitted, picture := fit(t, photo(t, 60, 40, orientation))
		size := image.Pt(60, 40)
		if orientation >= 5 {
			size = image.Pt(40, 60)
		}
		shade := color.GrayModel.Convert(picture.At(white.X, white.Y)).(color.Gray).Y
		if picture.Bounds().Size() != size || shade < 200 || fitted.Changed != (orientation != 1) {
			t.Errorf("%d: the size is %v, the shade %d, changed %v", orientation, picture.Bounds().Size(), shade, fitted.Changed)
		}
	}
}

func TestPicturesAreMadeToFit(t *testing.T) {
	if _, picture := fit(t, photo(t, 9000, 90, 1)); picture.Bounds().Size() != image.Pt(2000, 20) {
		t.Errorf("a panorama became %v", picture.Bounds())
	}
	noise := image.NewNRGBA(image.Rect(0, 0, 1000, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var heavy, bitmap bytes.Buffer
	if err := png.Encode(&heavy, noise); err != nil || heavy.Len() <= maxPictureBytes {
		t.Fatal(heavy.Len(), err)
	}
	if fitted, _ := fit(t, heavy.Bytes()); len(fitted.Data) > maxPictureBytes {
		t.Errorf("a heavy picture has %d bytes", len(fitted.Data))
	}
	if err := bmp.Encode(&bitmap, image.NewGray(image.Rect(0, 0, 3, 3))); err != nil {
		t.Fatal(err)
	}
	if fitted, _ := fit(t, bitmap.Bytes()); fitted.Type != "image/png" {
		t.Errorf("a bitmap became %s", fitted.Type)
	}
}

func TestPicturesThatCannotBeReadSayWhy(t *testing.T) {
	huge := photo(t, 8, 8, 1)
	frame := bytes.Index(huge, []byte("\xff\xc0"))
	binary.BigEndian.PutUint32(huge[frame+5:], 20_000<<16|20_000)
	for want, data := range map[string][]byte{
		"HEIC":          []byte("\x00\x00\x00\x18ftypheic"),
		"AVIF":          []byte("\x00\x00\x00\x1cftypavif"),
		"70 megapixels": huge,
		"damaged":       photo(t, 3000, 300, 1)[:1000],
	} {
		if _, err := Fit(t.Context(), data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTextThatStartsLikeAPictureIsText(t *testing.T) {
	for _, s := range []string{"BMW,Audi\n", "GIF89a is a format.\n"} {
		wantText(t, Source{Data: []byte(s)}, s)
	}
}
