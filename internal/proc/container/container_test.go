package container

import "testing"

func TestUserFor(t *testing.T) {
	for account, want := range map[string]string{
		`{"Name":"rootless","SecurityOptions":["name=seccomp,profile=default"]}`: "1000:100",
		`{"SecurityOptions":["name=seccomp,profile=default","name=rootless"]}`:   "0:0",
		`{"host": {"security": {"apparmorEnabled": false, "rootless": false}}}`:  "1000:100",
		`{"host": {"security": {"apparmorEnabled": false, "rootless": true}}}`:   "0:0",
		`{"ServerErrors":["Cannot connect to the Docker daemon"]}`:               "",
		`Client:`: "",
	} {
		if got, err := userFor(account, 1000, 100); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q and error %v, want %q", account, got, err, want)
		}
	}
}
