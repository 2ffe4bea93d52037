package telegramtest

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// reactionEmoji are some of the fixed set that Telegram allows.
var reactionEmoji = strings.Fields("👀 👍 👎 🤔 👌 ✍ ⚡ 🔥 🎉")

// Reaction returns the bot's reaction to a message that Say returned, or "".
func (s *Server) Reaction(message Fields) (emoji string) {
	s.locked(func() { emoji = s.reactions[placeOf(message)] })
	return emoji
}

func placeOf(message Fields) [2]int64 {
	return [2]int64{number(string(encode(message["chat"].(Fields)["id"]))), number(string(encode(message["message_id"])))}
}

func (s *Server) setMessageReaction(p url.Values) (any, *Fault) {
	var reactions []struct{ Type, Emoji string }
	message := [2]int64{number(p.Get("chat_id")), number(p.Get("message_id"))}
	_, known := s.reactions[message]
	switch {
	case json.Unmarshal([]byte(cmp.Or(p.Get("reaction"), "[]")), &reactions) != nil:
		return nil, badRequest("can't parse reaction types JSON object")
	case !known:
		return nil, badRequest("message to react not found")
	case len(reactions) == 0:
		s.reactions[message] = ""
	case len(reactions) > 1:
		return nil, badRequest("REACTIONS_TOO_MANY")
	case reactions[0].Type != "emoji" || !slices.Contains(reactionEmoji, reactions[0].Emoji):
		return nil, badRequest("REACTION_INVALID")
	default:
		s.reactions[message] = reactions[0].Emoji
	}
	return true, nil
}
