package feishutest

import "testing"

func TestAnEventThatIsNotTheSDKsIsCaught(t *testing.T) {
	fake := New("cli_test")
	defer fake.Close()
	for field, planted := range map[string]any{"topic_id": "omt_1", "create_time": 1} {
		_, event := fake.Write(Incoming{From: "ou_a", Text: "hi"})
		if err := CheckEvent(event); err != nil {
			t.Fatal(err)
		}
		event["event"].(Fields)["message"].(Fields)[field] = planted
		if CheckEvent(event) == nil {
			t.Errorf("a message with %s: %v passed", field, planted)
		}
	}
}
