package modeltest

import (
	"encoding/json"
	"errors"
	"hash/fnv"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	dimensions = 256
	// maxInputs is the smallest of the services' limits, Qwen's.
	maxInputs = 10
)

// An Embedder is how the fake answers /embeddings. Texts are alike as far as they touch the same topics.
type Embedder struct {
	// Topics lists, for each, the words in lower case that touch it.
	Topics [][]string
	// MaxBytes, if set, is the longest text that it takes.
	MaxBytes int
	// Status, if set, makes every answer an error. Delay comes before each.
	Status int
	Delay  time.Duration
}

// Embed sets how /embeddings answers.
func (s *Server) Embed(e Embedder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.embedder = e
}

// Embedded returns the texts that a model has given vectors.
func (s *Server) Embedded(model string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.embedded[model])
}

func (s *Server) embeddings(w http.ResponseWriter, r *http.Request) {
	if !authorised(w, r) {
		return
	}
	model, inputs, err := readEmbeddings(r)
	s.mu.Lock()
	e := s.embedder
	if err != nil && r.Context().Err() == nil {
		s.requests = append(s.requests, Request{Protocol: "embeddings", Refused: err.Error()})
	}
	s.mu.Unlock()
	(&stream{r: r}).wait(e.Delay)
	switch {
	case err != nil:
		fail(w, http.StatusBadRequest, err.Error())
		return
	case e.Status != 0:
		fail(w, e.Status, "the service is down")
		return
	case e.MaxBytes > 0 && slices.ContainsFunc(inputs, func(input string) bool { return len(input) > e.MaxBytes }):
		fail(w, http.StatusBadRequest, "the input exceeds this model's maximum context length")
		return
	}
	var data []object
	tokens := 0
	for i, input := range slices.Backward(inputs) { // only the index says which is which
		data = append(data, object{"object": "embedding", "index": i, "embedding": e.vector(model, input)})
		tokens += len(input)/4 + 1
	}
	s.mu.Lock()
	s.embedded[model] = append(s.embedded[model], inputs...)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"object": "list", "model": model, "data": data, "usage": object{"prompt_tokens": tokens, "total_tokens": tokens}})
}

func readEmbeddings(r *http.Request) (model string, inputs []string, err error) {
	var body struct {
		Model      string          `json:"model"`
		Input      json.RawMessage `json:"input"`
		Format     string          `json:"encoding_format"`
		Dimensions int             `json:"dimensions"`
		User       string          `json:"user"`
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return "", nil, err
	}
	if json.Unmarshal(body.Input, &inputs) != nil {
		inputs = []string{""}
		err = json.Unmarshal(body.Input, &inputs[0])
	}
	switch {
	case r.Header.Get("Content-Type") != "application/json":
		err = errors.New("the body must be JSON")
	case err != nil, body.Model == "", len(inputs) == 0, len(inputs) > maxInputs, slices.Contains(inputs, ""):
		err = errors.New("a model is required, and one to ten inputs that are not empty")
	case body.Format != "" && body.Format != "float", body.Dimensions != 0:
		err = errors.New("this model gives only floats, of one size")
	}
	return body.Model, inputs, err
}

// vector has length one. Each model puts the topics in other dimensions, so two models' vectors do not compare.
func (e Embedder) vector(model, input string) []float64 {
	hash := func(s string) int {
		h := fnv.New32a()
		h.Write([]byte(s))
		return int(h.Sum32() % (dimensions / 2))
	}
	var touched []int
	for i, words := range e.Topics {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(input), word) }) {
			touched = append(touched, (hash(model)+i)%(dimensions/2))
		}
	}
	if len(touched) == 0 {
		touched = []int{dimensions/2 + hash(input)}
	}
	vector := make([]float64, dimensions)
	for _, dimension := range touched {
		vector[dimension] = 1 / math.Sqrt(float64(len(touched)))
	}
	return vector
}
