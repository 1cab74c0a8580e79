# Without glowplug, as after an uninstall, the functions run the bare command.
function _glowplug_start {
  if [[ -x $_glowplug ]]; then "$_glowplug" run -- "$@"; else command "$@"; fi
}

# An alias leaves no subshell between the job and `$!`. The function serves where aliases are not expanded.
for _glowplug_name in python python3; do
  if ! declare -F "$_glowplug_name" > /dev/null && ! alias "$_glowplug_name" &> /dev/null; then
    eval "function $_glowplug_name { _glowplug_start $_glowplug_name \"\$@\"; }"
    alias "$_glowplug_name=$(printf %q "$_glowplug") $_glowplug_name"
  fi
done
unset _glowplug_name
shopt -s expand_aliases

function _glowplug_complete {
  local kind start word rest
  COMPREPLY=()
  {
    read -r kind start
    while IFS=$'\t' read -r word rest; do COMPREPLY+=("$word"); done
  } <<< "$("$_glowplug" shell --complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2> /dev/null)"
  if [[ $kind == command ]] && declare -F _command_offset > /dev/null; then
    _command_offset "$start"
  elif [[ $kind == command && $start == "$COMP_CWORD" ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
  elif [[ $kind != words ]]; then
    compopt -o default
  fi
}
complete -F _glowplug_complete glowplug
