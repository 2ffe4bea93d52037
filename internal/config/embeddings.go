package config

import (
	"cmp"
	"errors"
	"strings"
)

// Embeddings is an OpenAI-compatible endpoint that lets notes and the handbook be searched by meaning.
type Embeddings struct {
	BaseURL string `json:"baseUrl"`
	APIKey  string `json:"apiKey"`
	Model   string `json:"model"`
	Price   *Price `json:"price"`
}

func (e *Embeddings) check([]string) (string, error) {
	e.BaseURL = cmp.Or(strings.TrimSuffix(strings.TrimRight(e.BaseURL, "/"), "/embeddings"), Presets[OpenAI].BaseURL)
	if e.Model == "" {
		return "model", errors.New(`"model" is missing; give the name that the service knows its embedding model by`)
	}
	if e.Price != nil && e.Price.Input == nil {
		return "price", errors.New(`"price" needs "input", in US dollars per million tokens`)
	}
	return "baseUrl", checkURL("baseUrl", e.BaseURL)
}
