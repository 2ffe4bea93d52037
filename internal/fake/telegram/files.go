package telegramtest

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Upload stores a file and returns it as a "document". [As] makes other kinds of it.
func (s *Server) Upload(name string, data []byte) Fields {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprintf("file%d", len(s.files))
	s.files[id] = data
	return Fields{"file_id": id, "file_unique_id": "unique-" + id, "file_name": name, "file_size": len(data)}
}

// As returns an upload as one size of a "photo", or as a "voice".
func As(kind string, upload Fields) Fields {
	file := maps.Clone(upload)
	delete(file, "file_name")
	if kind == "photo" {
		file["width"], file["height"] = 1280, 960
	} else {
		file["duration"], file["mime_type"] = 3, "audio/ogg"
	}
	return file
}

// shapeMedia gives the uploads in a message the fields of their kind.
func shapeMedia(message Fields) {
	if voice, ok := message["voice"].(Fields); ok {
		message["voice"] = As("voice", voice)
	}
	uploads, _ := message["photo"].([]Fields)
	if only, ok := message["photo"].(Fields); ok {
		uploads = []Fields{only}
	}
	var sizes []Fields
	for _, upload := range uploads {
		sizes = append(sizes, As("photo", upload))
	}
	if sizes != nil {
		message["photo"] = sizes
	}
}

// SelfHost makes the fake act as the server that Telegram publishes, with dir
// as its --dir. That serves no downloads: getFile saves the file, and gives its
// path, which is absolute if local is set.
func (s *Server) SelfHost(dir string, local bool) { s.locked(func() { s.dir, s.local = dir, local }) }

func (s *Server) getFile(id string) (any, *Fault) {
	data, known := s.files[id]
	switch {
	case !known:
		return nil, badRequest("invalid file_id")
	case len(data) > 20<<20 && !s.local:
		return nil, badRequest("file is too big")
	}
	path := "files/" + id
	if s.dir != "" {
		saved := filepath.Join(s.dir, s.Token, path)
		if os.MkdirAll(filepath.Dir(saved), 0o700) != nil || os.WriteFile(saved, data, 0o600) != nil {
			return nil, badRequest("wrong file_id or the file is temporarily unavailable")
		}
		if s.local {
			path = saved
		}
	}
	return Fields{"file_id": id, "file_unique_id": "unique-" + id, "file_size": len(data), "file_path": path}, nil
}

func (s *Server) download(path string) (any, *Fault) {
	data, known := s.files[strings.TrimPrefix(path, "files/")]
	if !known || s.dir != "" {
		return nil, &Fault{Code: http.StatusNotFound, Description: "Not Found"}
	}
	return data, nil
}
