package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// fonts have Chinese, best first. Of a collection, matplotlib knows only the first family.
var fonts = []struct{ file, family string }{
	{"NotoSansCJK-*.ttc", "Noto Sans CJK JP"},
	{"wqy-microhei.ttc", "WenQuanYi Micro Hei"},
	{"wqy-zenhei.ttc", "WenQuanYi Zen Hei"},
	{"DroidSansFallback*.ttf", "Droid Sans Fallback"},
}

// hostFont returns the family of the best of the fonts that is installed, or "".
func hostFont() string {
	for _, font := range fonts {
		for _, folder := range []string{"/usr/share/fonts/*/*", "/usr/share/fonts/*", "/usr/local/share/fonts"} {
			if found, _ := filepath.Glob(filepath.Join(folder, font.file)); len(found) > 0 {
				return font.family
			}
		}
	}
	return ""
}

// plotSettings returns a pipe that holds a matplotlibrc. With it, what the
// default font lacks is drawn in the given one, and not as boxes.
func plotSettings(font string) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(w, "font.family: sans-serif, %s\n", font)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}
