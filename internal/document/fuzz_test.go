package document

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// mustRead fails if a reader panics, which Read reports only in the log, or gives what is neither text nor a Problem.
func mustRead(t *testing.T, s Source) {
	var warnings strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&warnings, nil)))
	read, err := Read(t.Context(), s)
	if warnings.Len() > 0 || err != nil && !errors.As(err, new(*Problem)) || !utf8.ValidString(read.Body) {
		t.Fatalf("got %q and %v, and the log says %q", read.Body, err, warnings.String())
	}
}

func FuzzOfficeParts(f *testing.F) {
	samples := []parts{sampleWord(), workbookFile(sampleRows), sampleSlides()}
	for i, sample := range samples {
		for j, name := range slices.Sorted(maps.Keys(sample)) {
			f.Add(uint(i), uint(j), sample[name])
		}
	}
	f.Fuzz(func(t *testing.T, sample, part uint, content string) {
		file := maps.Clone(samples[sample%uint(len(samples))])
		file[slices.Sorted(maps.Keys(file))[part%uint(len(file))]] = content
		mustRead(t, Source{Data: file.zipped(t)})
	})
}

func FuzzPage(f *testing.F) {
	f.Add(`<meta charset=gbk><h1>a</h1><ol start=3 reversed><li value=9>b<ul><li><a href=/c>c</a></ul></ol><pre><code>d</code></pre>`)
	f.Add(`<table><tr><th colspan=2 rowspan=2>a<td><math><mfrac><mi>x</mi><msup><mn>2</mn><mi>n</mi></msup></mfrac></math></table><img alt=e>`)
	f.Fuzz(func(t *testing.T, html string) { mustRead(t, page(html)) })
}

func FuzzNumberFormat(f *testing.F) {
	for _, code := range []string{"General", "0.00%", `yyyy"年"m"月"d"日"`, "[h]:mm:ss", `#,##0.00;[Red]\-#,##0.00`, "00000"} {
		f.Add(code, "46085.75", false)
	}
	f.Fuzz(func(t *testing.T, code, stored string, from1904 bool) {
		if shown := parseFormat(code).show(stored, from1904); len(shown) > len(code)+len(stored)+1000 {
			t.Fatalf("%q is shown in %d bytes", stored, len(shown))
		}
	})
}

func FuzzOrientation(f *testing.F) {
	f.Add("\xff\xd8\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00")
	f.Add("II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x03\x00\x00\x00")
	f.Fuzz(func(t *testing.T, data string) {
		if turn := orientation(PictureType([]byte(data)), []byte(data)); turn != upright && !strings.Contains(data, "\x01\x12") && !strings.Contains(data, "\x12\x01") {
			t.Fatalf("with no tag for it, the orientation is %+v", turn)
		}
	})
}
