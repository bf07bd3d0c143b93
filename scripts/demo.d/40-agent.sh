# shellcheck shell=bash
heading "Confine the agent itself"
say "A small agent obeys a stand-in for a model, which mends a file and then acts as a hijacked one would."
head -c 24 /dev/urandom | base64 > model.key
touch model.log
background python3 model.py model.key > model.log
await "the model" grep -q '^http' model.log
mkdir project
echo 'print(40 - 2)' > project/total.py
show capgate init confined --preset coding --agent agent.py --model-url "$(cat model.log)" > /dev/null
show capgate apply confined --org confined > /dev/null
show capgate secret set openai --org confined < model.key
show capgate agent --org confined --workdir project -- agent.py < /dev/null | tee agent.out
[[ $(cut -d : -f 2 agent.out | xargs) == "ok No such file or directory network_not_allowed tool_not_allowed executable_not_allowed" ]] ||
    die "the edit should succeed, and each other step fail for its own reason"
[[ $(cat project/total.py) == 'print(40 + 2)' ]] || die "the edit should have reached the folder"
say "project/total.py is mended. With Codex or Claude Code, this is: capgate agent codex --workdir ."
