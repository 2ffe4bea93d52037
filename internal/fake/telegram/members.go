package telegramtest

import (
	"cmp"
	"net/url"
)

// SetStatus gives a user a status in a group, such as "left" or "kicked". Whoever writes there is a "member".
func (s *Server) SetStatus(chat, user int64, status string) {
	s.locked(func() { s.statuses[[2]int64{chat, user}] = status })
}

func (s *Server) getChatMember(p url.Values) (any, *Fault) {
	id, user := number(p.Get("chat_id")), number(p.Get("user_id"))
	switch c := s.chats[id]; {
	case c == nil:
		return nil, badRequest("chat not found")
	case user <= 0:
		return nil, badRequest("invalid user_id specified")
	case c.movedTo != 0:
		fault := badRequest("group chat was upgraded to a supergroup chat")
		fault.MovedTo = c.movedTo
		return nil, fault
	}
	status := cmp.Or(s.statuses[[2]int64{id, user}], "left")
	member := Fields{"status": status, "user": userFields(user)}
	if status == "kicked" {
		member["until_date"] = 0 // for ever
	}
	return member, nil
}
