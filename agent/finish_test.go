package agent

import "testing"

func TestAReportThatEndsInASendersNameIsNotSilence(t *testing.T) {
	for said, want := range map[string]string{"New mail from no_reply.": "New mail from no_reply.", `"no_reply"`: "", "All is well.\nNO_REPLY": "",
		"Nothing new. NO_REPLY": "", "NO_REPLY\n\nNothing changed.": "", "Disk full! I will not say NO_REPLY.": "Disk full! I will not say NO_REPLY."} {
		scheduled := turn{voice: voice{said: []string{said}}}
		scheduled.caller.Scheduled = true
		if got := scheduled.finalText(); got != want {
			t.Errorf("%q became %q, want %q", said, got, want)
		}
	}
}
