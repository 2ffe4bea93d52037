# Paste this at https://api.slack.com/apps > Create New App > From a manifest. See docs/slack.md.
# The names may be changed, the command's too: give each bot in a workspace its own.
display_information:
  name: Parley
  description: An AI assistant with tools
features:
  app_home:
    home_tab_enabled: false
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Parley
    always_online: true
  slash_commands:
    - command: /parley
      description: Run one of Parley's commands
      usage_hint: help
      should_escape: true
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:write
      - mpim:history
      - mpim:read
      - reactions:write
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - message.channels
      - message.groups
      - message.im
      - message.mpim
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false
