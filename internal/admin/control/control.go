// Package control is the private socket by which commands reach the one process that holds a data
// directory. It touches only that socket, and knows no operation.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	socketName = "control.sock"
	// maxSocketPath is the least that any system allows.
	maxSocketPath  = 100
	maxRequestSize = 64 << 20
)

// ErrNoServer means that no process took the request, so nothing was done.
var ErrNoServer = errors.New("no Parley is running on this data directory")

// Listen opens the socket of a data directory whose lock the caller holds. If
// the path is too long for a socket, it becomes a link to a private folder.
func Listen(dir string) (l net.Listener, cleanUp func(), err error) {
	link := filepath.Join(dir, socketName)
	cleanUp = func() {
		if target, err := os.Readlink(link); err == nil {
			_ = os.Remove(target) // any of these may be gone
			_ = os.Remove(filepath.Dir(target))
		}
		_ = os.Remove(link)
	}
	cleanUp()
	path := link
	if len(path) > maxSocketPath {
		short, err := os.MkdirTemp("", "parley")
		if err != nil {
			return nil, nil, err
		}
		path = filepath.Join(short, socketName)
		if err := os.Symlink(path, link); err != nil {
			return nil, nil, err
		}
	}
	l, err = net.Listen("unix", path)
	if err != nil {
		return nil, nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, nil, errors.Join(err, l.Close())
	}
	return l, cleanUp, nil
}

// A Gate lets a process that is about to leave see out the requests it has taken.
type Gate struct{ mu sync.RWMutex }

// Guard passes requests to next until the gate is shut. It drops later ones
// unanswered, so that their clients turn to the directory's next holder.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.mu.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer g.mu.RUnlock()
		next.ServeHTTP(w, r)
	})
}

// Shut waits for a moment with no request. Until then it turns none away, since
// nobody else could take it. Call it once.
func (g *Gate) Shut() {
	for !g.mu.TryLock() {
		time.Sleep(5 * time.Millisecond)
	}
}

// A Client calls the process that holds a data directory.
type Client struct {
	Dir string
	// Start, if set, is called when there is no such process, to bring one about.
	Start func(ctx context.Context) error
}

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	path := filepath.Join(c.Dir, socketName)
	if target, err := os.Readlink(path); err == nil {
		path = target
	}
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// An Op is a request of In that is answered by any number of Out.
type Op[In, Out any] string

// A frame is one line of a reply. The last has End set.
type frame[Out any] struct {
	Item  Out    `json:"item,omitzero"`
	End   bool   `json:"end,omitempty"`
	Error string `json:"error,omitempty"`
}

// A Witness hears of each op that has worked, with its request, before the client does.
type Witness func(ctx context.Context, op string, request []byte)

type witnessKey struct{}

// Witnessed returns a context under which ops are told to a witness.
func Witnessed(ctx context.Context, w Witness) context.Context {
	return context.WithValue(ctx, witnessKey{}, w)
}

// HandleStream serves the op with a function that sends as it goes.
func (op Op[In, Out]) HandleStream(mux *http.ServeMux, serve func(ctx context.Context, in In, send func(Out) error) error) {
	mux.HandleFunc("POST /"+string(op), func(w http.ResponseWriter, r *http.Request) {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false) // a tool's arguments are shown as they come
		var in In
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestSize))
		if err == nil {
			err = json.Unmarshal(body, &in)
		}
		if err == nil { // a client that has no header may then safely ask again
			err = http.NewResponseController(w).Flush()
		}
		if err == nil {
			err = serve(r.Context(), in, func(item Out) error {
				return errors.Join(encoder.Encode(frame[Out]{Item: item}), http.NewResponseController(w).Flush())
			})
		}
		end := frame[Out]{End: true}
		if err != nil {
			end.Error = err.Error()
		} else if witness, ok := r.Context().Value(witnessKey{}).(Witness); ok {
			witness(r.Context(), string(op), body)
		}
		_ = encoder.Encode(end) // the client notices if it is missing
	})
}

// Refusing answers every op with an error.
func Refusing(why func() string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(frame[None]{End: true, Error: why()}) // the client notices if it is missing
	})
}

// Handle serves the op with a function that has one answer.
func (op Op[In, Out]) Handle(mux *http.ServeMux, serve func(ctx context.Context, in In) (Out, error)) {
	op.HandleStream(mux, func(ctx context.Context, in In, send func(Out) error) error {
		out, err := serve(ctx, in)
		if err != nil {
			return err
		}
		return send(out)
	})
}

// Stream makes the request and passes on each answer.
func (op Op[In, Out]) Stream(ctx context.Context, c *Client, in In, receive func(Out) error) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	resp, err := c.post(ctx, string(op), body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("the running Parley is another version and does not know this command; restart it")
	}
	for decoder := json.NewDecoder(resp.Body); ; {
		var f frame[Out]
		switch err := decoder.Decode(&f); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return errors.New("the server stopped before it had answered")
		case f.Error != "":
			return errors.New(f.Error)
		case f.End:
			return nil
		}
		if err := receive(f.Item); err != nil {
			return err
		}
	}
}

func (c *Client) post(ctx context.Context, op string, body []byte) (*http.Response, error) {
	client := &http.Client{Transport: &http.Transport{DialContext: c.dial, DisableKeepAlives: true}}
	for tries := 0; ; tries++ {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://parley/"+op, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		resp, err := client.Do(req)
		switch {
		case err == nil:
			return resp, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case c.Start == nil || tries == 200:
			return nil, fmt.Errorf("%w (%s)", ErrNoServer, c.Dir)
		}
		if err := c.Start(ctx); err != nil {
			return nil, err
		}
	}
}

// Call makes the request and returns its one answer.
func (op Op[In, Out]) Call(ctx context.Context, c *Client, in In) (out Out, err error) {
	err = op.Stream(ctx, c, in, func(item Out) error {
		out = item
		return nil
	})
	return out, err
}

// None is the request or answer of an op that has none.
type None struct{}
