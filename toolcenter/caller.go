package toolcenter

// A Role says how far a person is trusted.
type Role string

// The roles. The empty role is a stranger's, and is allowed nothing.
const (
	Owner  Role = "owner"
	Member Role = "member"
	Guest  Role = "guest"
)

// A Caller is who is asking, and from where. It is a value: it travels
// unchanged with a turn and with any job that the turn schedules.
type Caller struct {
	// Person is an opaque id. Identity is the account they used, such as
	// "telegram:42" or "token:ci".
	Person   string `json:"person"`
	Identity string `json:"identity"`
	Name     string `json:"name,omitempty"`
	Role     Role   `json:"role"`
	Language string `json:"language,omitempty"`
	// Aliases are further names that rules may know the caller by, such as the
	// ids of people linked into this one. Spaces separate them, which keeps a Caller comparable.
	Aliases string `json:"-"`

	// Channel is the kind of connector, such as "telegram".
	Channel string `json:"channel"`
	// Conversation names the session log and the workspace.
	Conversation string `json:"conversation"`
	Assistant    string `json:"assistant,omitempty"`
	// Task, if set, names the log of the delegated work that is asking, for Conversation.
	Task string `json:"task,omitempty"`

	// Bot, Chat, Topic and User are the platform's own ids, set in chats only.
	Bot   string `json:"bot,omitempty"`
	Chat  string `json:"chat,omitempty"`
	Topic string `json:"topic,omitempty"`
	User  string `json:"user,omitempty"`
	Group bool   `json:"group,omitempty"`
	// FormerChat is the id that the chat had before the platform changed it.
	FormerChat string `json:"formerChat,omitempty"`
	// InTenant means that the user belongs to the bot's own organisation.
	InTenant bool `json:"inTenant,omitempty"`

	// Present means that the person can answer a question in the conversation.
	Present bool `json:"present,omitempty"`
	// TakesFiles means that files can be sent to the caller even if nobody is Present.
	TakesFiles bool `json:"takesFiles,omitempty"`
	// Direct means that the caller chose the tool, with no model between; that
	// counts as their confirmation.
	Direct bool `json:"direct,omitempty"`
	// Scheduled means that a job started the turn.
	Scheduled bool `json:"scheduled,omitempty"`
	// Outside names what wrote the message in the person's place, such as "hooks/alerts".
	// Scheduled is then set too, and the caller has only the tools that match a pattern
	// in OutsideTools, which spaces separate. Work that the turn starts must keep all three.
	Outside      string `json:"outside,omitempty"`
	OutsideTools string `json:"outsideTools,omitempty"`
}
