package telegramtest

import (
	"encoding/json"
	"errors"
	"os"
)

// TrafficVariable names a folder in the environment. If it is set, each fake
// saves its [Traffic] there as it closes, for an outside judge to check.
const TrafficVariable = "PARLEY_TEST_TELEGRAM_TRAFFIC"

// Traffic is what went in and out of a fake.
type Traffic struct {
	Calls   []Call
	Updates []json.RawMessage
}

// Traffic returns all calls and updates so far.
func (s *Server) Traffic() Traffic {
	traffic := Traffic{Calls: s.Calls("")}
	s.locked(func() { traffic.Updates = append(traffic.Updates, s.delivered...) })
	return traffic
}

func (s *Server) saveTraffic() error {
	dir := os.Getenv(TrafficVariable)
	if dir == "" {
		return nil
	}
	f, err := os.CreateTemp(dir, "*")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(s.Traffic()), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), f.Name()+".json") // the judge may be reading the folder
}

func encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
