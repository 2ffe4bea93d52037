package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/parley/parley/internal/base/durable"
)

// ErrWrongKey means that a value was sealed with another key.
var ErrWrongKey = errors.New("it was encrypted with another key; restore PARLEY_SECRET_KEY or secret.key, or sign in again")

// A Box encrypts what must be stored. It is safe for concurrent use.
type Box struct {
	// Key, if set, is the secret. Otherwise it is in the file at Path, which is made at first need.
	Key, Path string

	mu   sync.Mutex
	aead cipher.AEAD
}

func (b *Box) cipher() (cipher.AEAD, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.aead != nil {
		return b.aead, nil
	}
	key := b.Key
	if key == "" {
		stored, err := os.ReadFile(b.Path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(stored) == 0 {
			stored = []byte(rand.Text() + rand.Text() + "\n")
			err = writeKey(b.Path, stored)
		}
		key = string(stored)
		if err != nil {
			return nil, fmt.Errorf("the encryption key cannot be had: %w", err)
		}
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(key)))
	block, err := aes.NewCipher(sum[:])
	if err == nil {
		b.aead, err = cipher.NewGCMWithRandomNonce(block)
	}
	return b.aead, err
}

func writeKey(path string, key []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(key)
	return errors.Join(err, f.Sync(), f.Close(), durable.Sync(os.Open, filepath.Dir(path)))
}

// Seal encrypts a value so that it opens only under the same label.
func (b *Box) Seal(label string, value []byte) ([]byte, error) {
	aead, err := b.cipher()
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, value, []byte(label)), nil
}

// Open undoes Seal.
func (b *Box) Open(label string, sealed []byte) ([]byte, error) {
	aead, err := b.cipher()
	if err != nil {
		return nil, err
	}
	value, err := aead.Open(nil, nil, sealed, []byte(label))
	if err != nil {
		return nil, ErrWrongKey
	}
	return value, nil
}
