package feishu

import (
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	larkevent "github.com/larksuite/oapi-sdk-go/v3/event"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/listen"
)

const (
	maxEventBytes = 4 << 20
	maxEventAge   = 5 * time.Minute
)

func (p *Platform) serveWebhook(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /feishu/events", func(w http.ResponseWriter, r *http.Request) {
		event, body, err := p.verify(w, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		var reply string
		if event.Type == "url_verification" { // which is not signed, and so must do nothing
			reply = `{"challenge":` + text.JSON(event.Challenge) + "}"
		} else {
			reply, err = p.handle(r.Context(), bot, event.Header.Type, body, func() {})
		}
		if err != nil {
			http.Error(w, "the message could not be stored; send it again", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, cmp.Or(reply, "{}")) // Feishu tries again if it hears nothing
	})
	l, err := listen.Bind(net.JoinHostPort(p.config.Host, strconv.Itoa(p.config.Port)))
	if err != nil {
		return err
	}
	health(nil)
	return listen.Serve(ctx, l, mux)
}

type envelope struct {
	Encrypt, Type, Challenge, Token string
	Header                          struct {
		Type    string `json:"event_type"`
		Token   string
		Created string `json:"create_time"`
	}
}

// unixTime reads a count of seconds, milliseconds, microseconds or nanoseconds. It is zero for anything else.
func unixTime(count string) time.Time {
	n, err := strconv.ParseInt(count, 10, 64)
	if err != nil {
		return time.Time{}
	}
	for n > 1e11 {
		n /= 1000
	}
	return time.Unix(n, 0)
}

// verify returns an event that only Feishu can have sent, decrypted.
func (p *Platform) verify(w http.ResponseWriter, r *http.Request) (event envelope, body []byte, err error) {
	// One answer for all that fails with the key, so that it tells nothing about the key.
	errUnsigned := errors.New("the event is not signed and encrypted with this app's Encrypt Key")
	body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventBytes))
	if err != nil || json.Unmarshal(body, &event) != nil {
		return event, nil, errors.New("the event is not JSON of at most 4 MiB")
	}
	if key := p.config.EncryptKey; key != "" {
		timestamp := r.Header.Get(larkevent.EventRequestTimestamp)
		signed := same(r.Header.Get(larkevent.EventSignature), larkevent.Signature(timestamp, r.Header.Get(larkevent.EventRequestNonce), key, string(body)))
		body = decrypt(event.Encrypt, key)
		event = envelope{}
		if json.Unmarshal(body, &event) != nil {
			return event, nil, errUnsigned
		}
		// No format is documented for the timestamp. The event's own time is signed too.
		sent := cmp.Or(unixTime(timestamp), unixTime(event.Header.Created))
		switch {
		case event.Type == "url_verification": // Feishu does not sign it
		case !signed:
			return event, nil, errUnsigned
		case time.Since(sent).Abs() > maxEventAge:
			return event, nil, errors.New("the event's timestamp is more than 5 minutes from this server's clock")
		}
	}
	if token := p.config.VerificationToken; token != "" && !same(cmp.Or(event.Header.Token, event.Token), token) {
		return event, nil, errors.New("the event does not carry this app's Verification Token")
	}
	return event, body, nil
}

// decrypt returns nil for what was not encrypted with the key. The SDK's panics on some such input.
func decrypt(encrypted, key string) []byte {
	data, err := base64.StdEncoding.DecodeString(encrypted)
	if err != nil || len(data) < 2*aes.BlockSize || len(data)%aes.BlockSize != 0 {
		return nil
	}
	sum := sha256.Sum256([]byte(key))
	block, _ := aes.NewCipher(sum[:]) // the size is right
	iv, data := data[:aes.BlockSize], data[aes.BlockSize:]
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(data, data)
	return data[:bytes.LastIndexByte(data, '}')+1]
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
