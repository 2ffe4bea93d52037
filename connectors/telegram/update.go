package telegram

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
)

type update struct {
	ID       int64      `json:"update_id"`
	Message  *message   `json:"message"`
	Edited   *message   `json:"edited_message"`
	Callback *callback  `json:"callback_query"`
	Stop     *stopPress `json:"stopped_message_generation"`
}

type user struct {
	ID          int64  `json:"id"`
	IsBot       bool   `json:"is_bot"`
	FirstName   string `json:"first_name"`
	LastName    string `json:"last_name"`
	Username    string `json:"username"`
	Language    string `json:"language_code"`
	ReadsGroups bool   `json:"can_read_all_group_messages"`
}

func (u user) name() string { return cmp.Or(strings.TrimSpace(u.FirstName+" "+u.LastName), u.Username) }

type chat struct {
	ID    int64  `json:"id"`
	Type  string `json:"type"`
	Title string `json:"title"`
}

type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	URL    string `json:"url"`
	User   user   `json:"user"`
}

type file struct {
	ID    string `json:"file_id"`
	Name  string `json:"file_name"`
	Size  int    `json:"file_size"`
	Emoji string `json:"emoji"`
}

// An origin is who first sent a message that is forwarded, or quoted in another chat.
type origin struct {
	User       user   `json:"sender_user"`
	HiddenName string `json:"sender_user_name"`
	Chat       chat   `json:"chat"`
	SenderChat chat   `json:"sender_chat"`
}

func (o origin) name() string {
	return cmp.Or(o.User.name(), o.HiddenName, o.Chat.Title, o.SenderChat.Title, "someone")
}

type message struct {
	ID         int64 `json:"message_id"`
	Date       int64 `json:"date"`
	From       user  `json:"from"`
	SenderChat *chat `json:"sender_chat"`
	Chat       chat  `json:"chat"`
	Thread     int64 `json:"message_thread_id"`
	InTopic    bool  `json:"is_topic_message"`
	Direct     struct {
		Topic int64 `json:"topic_id"`
	} `json:"direct_messages_topic"`
	MediaGroup    string          `json:"media_group_id"`
	MovedTo       int64           `json:"migrate_to_chat_id"`
	MovedFrom     int64           `json:"migrate_from_chat_id"`
	TopicCreated  json.RawMessage `json:"forum_topic_created"`
	AutoForwarded bool            `json:"is_automatic_forward"`
	Forward       *origin         `json:"forward_origin"`

	ReplyTo      *message        `json:"reply_to_message"`
	ReplyToStory json.RawMessage `json:"reply_to_story"`
	// External is a message of another chat or topic. Its words come only as Quote.
	External *struct {
		Origin origin `json:"origin"`
		media
	} `json:"external_reply"`
	Quote struct {
		Text     string   `json:"text"`
		Position int      `json:"position"`
		Entities []entity `json:"entities"`
	} `json:"quote"`

	Text            string    `json:"text"`
	Caption         string    `json:"caption"`
	Entities        []entity  `json:"entities"`
	CaptionEntities []entity  `json:"caption_entities"`
	Rich            *richNode `json:"rich_message"`
	Keyboard        struct {
		Rows [][]struct {
			Text string `json:"text"`
			URL  string `json:"url"`
		} `json:"inline_keyboard"`
	} `json:"reply_markup"`
	media
}

// media is what a message, an external reply or a rich block holds beside words.
type media struct {
	Photo     []file `json:"photo"`
	LivePhoto *struct {
		Photo []file `json:"photo"`
	} `json:"live_photo"`
	Document  *file `json:"document"`
	Animation *file `json:"animation"`
	Voice     *file `json:"voice"`
	VoiceNote *file `json:"voice_note"`
	Audio     *file `json:"audio"`
	Video     *file `json:"video"`
	VideoNote *file `json:"video_note"`
	Sticker   *file `json:"sticker"`
	Preview   struct {
		URL string `json:"url"`
	} `json:"link_preview_options"`
	Location *location `json:"location"`
	Venue    struct {
		Title    string    `json:"title"`
		Address  string    `json:"address"`
		Location *location `json:"location"`
	} `json:"venue"`
	Contact *struct {
		user
		Phone string `json:"phone_number"`
	} `json:"contact"`
	Poll *struct {
		Question    string `json:"question"`
		Description string `json:"description"`
		Options     []struct {
			Text string `json:"text"`
		} `json:"options"`
	} `json:"poll"`
	Checklist *struct {
		Title string `json:"title"`
		Tasks []struct {
			Text      string `json:"text"`
			Completed int64  `json:"completion_date"`
		} `json:"tasks"`
	} `json:"checklist"`
	Dice *struct {
		Emoji string `json:"emoji"`
		Value int    `json:"value"`
	} `json:"dice"`

	// What people can send and we cannot read.
	Story     json.RawMessage `json:"story"`
	Game      json.RawMessage `json:"game"`
	PaidMedia json.RawMessage `json:"paid_media"`
	Invoice   json.RawMessage `json:"invoice"`
	Giveaway  json.RawMessage `json:"giveaway"`
	Winners   json.RawMessage `json:"giveaway_winners"`
}

type location struct {
	Latitude  float64 `json:"latitude"`
	Longitude float64 `json:"longitude"`
}

type callback struct {
	ID      string  `json:"id"`
	From    user    `json:"from"`
	Message message `json:"message"`
	Data    string  `json:"data"`
}

// A stopPress is a press of a draft's stop button. Drafts are in private chats only.
type stopPress struct {
	Chat   chat  `json:"chat"`
	Thread int64 `json:"message_thread_id"`
	Draft  int64 `json:"draft_id"`
}

func id(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
