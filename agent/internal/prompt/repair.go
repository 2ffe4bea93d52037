package prompt

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/parley/parley/sessions"
)

// OutcomeUnknown is the result of a call that may or may not have run.
const OutcomeUnknown = "This call was interrupted and its outcome is unknown. It was not repeated; check before you make it again."

// appendMessage adds content to a history, keeping the roles in alternation.
func appendMessage(messages []sessions.Message, role string, content sessions.Content) []sessions.Message {
	switch n := len(messages); {
	case len(content) == 0:
		return messages
	case n > 0 && messages[n-1].Role == role:
		messages[n-1].Content = append(slices.Clip(messages[n-1].Content), content...)
		return messages
	case n == 0 && role == sessions.Assistant:
		messages = append(messages, sessions.Message{Role: sessions.User, Content: sessions.Text("[The conversation starts here.]")})
	}
	return append(messages, sessions.Message{Role: role, Content: content})
}

// pairCalls gives each call an id of its own that the provider takes, and a
// result at the start of the next message. Results without a call are dropped.
// It changes the messages in place. ownIDs are those that this model wrote, which it wants back as they are.
func pairCalls(messages []sessions.Message, ownIDs map[string]bool) []sessions.Message {
	if n := len(messages); n == 0 || messages[n-1].Role == sessions.Assistant {
		messages = append(messages, sessions.Message{Role: sessions.User})
	}
	used := map[string]bool{}
	var results sessions.Content
	for i, m := range messages {
		content := m.Content
		if m.Role == sessions.User {
			content = slices.DeleteFunc(content, func(b sessions.Block) bool { return b.Type == sessions.BlockToolResult })
			content = slices.Insert(content, 0, results...)
			if len(content) == 0 {
				content = sessions.Text("[Go on.]")
			}
			messages[i].Content = content
			results = nil
			continue
		}
		given := messages[i+1].Content.Of(sessions.BlockToolResult)
		for j, call := range content {
			if call.Type != sessions.BlockToolUse {
				continue
			}
			result := sessions.Block{Type: sessions.BlockToolResult, Content: sessions.Text(OutcomeUnknown), IsError: true}
			if k := slices.IndexFunc(given, func(b sessions.Block) bool { return b.ToolUseID == call.ID }); k >= 0 {
				result = given[k]
				given = slices.Delete(given, k, k+1)
			}
			portable := len(call.ID) <= 40 && !unsafeInName.MatchString(call.ID)
			if call.ID == "" || used[call.ID] || !portable && !ownIDs[call.ID] {
				sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", call.ID, i, j))
				content[j].ID = fmt.Sprintf("call_%x", sum[:10])
			}
			used[content[j].ID] = true
			result.ToolUseID = content[j].ID
			results = append(results, result)
		}
	}
	return messages
}
