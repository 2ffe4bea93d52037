package sessions

import (
	"io/fs"
	"os"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// These count bytes of a file, which take several times as many in memory.
	recentBytes    = 2 << 20
	maxRecentBytes = recentBytes / 4
	maxRecentLogs  = 2048
)

// recent keeps what was read of the logs that were closed last, so that a
// conversation's next turn need not parse it again. The file stays the truth:
// what is kept is used only while the file is as it was left.
type recent struct {
	mu    sync.Mutex
	logs  *simplelru.LRU[string, closedLog]
	bytes int64
}

type closedLog struct {
	file fs.FileInfo
	contents
}

func newRecent() *recent {
	r := &recent{}
	r.logs, _ = simplelru.NewLRU(maxRecentLogs, func(_ string, l closedLog) { r.bytes -= l.weight() }) // only a size below one fails
	return r
}

func (l closedLog) weight() int64 { return l.size - l.windowFrom }

func (r *recent) put(name string, l closedLog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs.Remove(name)
	if l.weight() > maxRecentBytes || l.file.Size() != l.size {
		return
	}
	r.logs.Add(name, l)
	r.bytes += l.weight()
	for r.bytes > recentBytes {
		r.logs.RemoveOldest()
	}
}

// take removes what is kept of a log, and returns it if it holds for the file as it is now.
func (r *recent) take(name string, now fs.FileInfo) (contents, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l, ok := r.logs.Peek(name)
	r.logs.Remove(name)
	if !ok || now == nil {
		return contents{}, false
	}
	isSame := now.Sys() == nil || os.SameFile(l.file, now) // only a disk tells files apart
	unchanged := isSame && now.Size() == l.size && now.ModTime().Equal(l.file.ModTime())
	return l.contents, unchanged
}
