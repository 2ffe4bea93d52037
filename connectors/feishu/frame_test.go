package feishu

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	larkws "github.com/larksuite/oapi-sdk-go/v3/ws"
)

func randomFrame(dice *rand.Rand) larkws.Frame {
	word := func() string { return strings.Repeat("字x", dice.IntN(3)*dice.IntN(60)) }
	f := larkws.Frame{SeqID: dice.Uint64() >> dice.IntN(65), LogID: dice.Uint64(), Service: int32(dice.Uint32()), Method: dice.Int32N(2),
		PayloadEncoding: word(), PayloadType: word(), LogIDNew: word()}
	if dice.IntN(3) > 0 {
		f.Payload = []byte(word())
	}
	for range dice.IntN(5) {
		f.Headers = append(f.Headers, larkws.Header{Key: word(), Value: word()})
	}
	return f
}

func TestFramesAreTheSDKsByteForByte(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		theirs := randomFrame(dice)
		want, err := theirs.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		ours, err := decodeFrame(want)
		if err != nil || !bytes.Equal(ours.payload, theirs.Payload) || len(ours.headers) != len(theirs.Headers) || !bytes.Equal(ours.encode(), want) {
			t.Fatalf("%v came back as %+v, %v", theirs, ours, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(frame{seqID: 1, method: dataFrame, headers: []header{{"sum", "2"}, {"seq", "1"}}, payload: []byte("{}")}.encode())
	f.Add([]byte("\x55abcd\x2a\x02\x0a\x09"))
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, err := decodeFrame(data)
		if err != nil {
			return
		}
		newPieces().join(ours)
		var theirs larkws.Frame
		if err := theirs.Unmarshal(ours.encode()); err != nil || theirs.SeqID != ours.seqID || !bytes.Equal(theirs.Payload, ours.payload) {
			t.Errorf("the SDK read %+v as %v, %v", ours, theirs, err)
		}
	})
}

func TestPieces(t *testing.T) {
	piece := func(id string, place, count int, payload string) frame {
		return frame{headers: []header{{"message_id", id}, {"seq", strconv.Itoa(place)}, {"sum", strconv.Itoa(count)}}, payload: []byte(payload)}
	}
	half := strings.Repeat("x", maxEventBytes/2+1)
	for name, c := range map[string]struct {
		frames []frame
		want   []string
	}{
		"interleaved":      {[]frame{piece("a", 1, 2, "2"), piece("b", 0, 2, "3"), piece("a", 0, 2, "1"), piece("b", 1, 2, "4")}, []string{"12", "34"}},
		"sent again":       {[]frame{piece("a", 0, 2, "1"), piece("a", 0, 2, "1"), piece("a", 1, 2, "2"), piece("a", 1, 2, "2")}, []string{"12"}},
		"cut another way":  {[]frame{piece("a", 2, 3, "3"), piece("a", 0, 2, "12"), piece("a", 1, 2, "3")}, []string{"123"}},
		"an empty piece":   {[]frame{piece("a", 0, 2, "1"), piece("a", 1, 2, "")}, []string{"1"}},
		"out of its range": {[]frame{piece("a", 2, 2, "1"), piece("a", -1, 2, "1"), piece("a", 0, 1<<30, "1")}, nil},
		"too long":         {[]frame{piece("a", 0, 2, half), piece("a", 1, 2, half)}, nil},
	} {
		var got []string
		partial := newPieces()
		for _, f := range c.frames {
			if event, whole := partial.join(f); whole {
				got = append(got, string(event))
			}
		}
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %.20q, want %q", name, got, c.want)
		}
	}
}

func TestAPongSetsTheIntervalOfPings(t *testing.T) {
	for pong, want := range map[string]int{`{"PingInterval":3}`: 3, `{"PingInterval":120}`: maxPingSeconds, `{"PingInterval":0}`: 10, "": 10} {
		synctest.Test(t, func(t *testing.T) {
			s := &socket{pingEvery: 10 * time.Second, pings: time.NewTicker(10 * time.Second)}
			began := time.Now()
			s.takeConfig([]byte(pong))
			if next := (<-s.pings.C).Sub(began); next != time.Duration(want)*time.Second || s.pingEvery != next {
				t.Errorf("after %q the next ping came in %v, and is expected every %v", pong, next, s.pingEvery)
			}
		})
	}
}

func TestAFailedHandshakeIsClassedAsTheSDKDoes(t *testing.T) {
	for _, c := range []struct {
		status, authCode string
		refused          bool
	}{{"403", "", true}, {"514", "1000040350", true}, {"514", "1000040344", false}, {"", "", false}} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(larkws.HeaderHandshakeStatus, c.status)
			w.Header().Set(larkws.HeaderHandshakeAuthErrCode, c.authCode)
			w.Header().Set(larkws.HeaderHandshakeMsg, "its reason")
			w.WriteHeader(http.StatusBadGateway)
		}))
		_, err := new(Platform).dial(t.Context(), endpoint{URL: "ws" + strings.TrimPrefix(server.URL, "http") + "/ws?ticket=secret"})
		server.Close()
		if said := diagnose(err).Error(); errors.As(err, new(socketRefusal)) != c.refused || !strings.Contains(said, "its reason") || strings.Contains(said, "secret") {
			t.Errorf("%+v: %s", c, said)
		}
	}
}
