# Without glowplug, as after an uninstall, the functions run the bare command.
function _glowplug_start {
  if [[ -x $_glowplug ]]; then "$_glowplug" run -- "$@"; else command "$@"; fi
}

# An alias leaves no subshell between the job and `$!`. The function serves where aliases are not expanded.
for _glowplug_name in python python3; do
  if (( ! ${+functions[$_glowplug_name]} && ! ${+aliases[$_glowplug_name]} )); then
    eval "function $_glowplug_name { _glowplug_start $_glowplug_name \"\$@\"; }"
    alias "$_glowplug_name=${(q)_glowplug} $_glowplug_name"
  fi
done
unset _glowplug_name

function _glowplug_complete {
  local -a lines=("${(@f)$("$_glowplug" shell --complete -- "${(@Q)words[2,CURRENT]}" 2> /dev/null)}")
  local -a kind=(${=lines[1]}) choices=("${(@)lines[2,-1]/$'\t'/:}")
  case $kind[1] in
    command) shift $kind[2] words; (( CURRENT -= kind[2] )); _normal ;;
    words) _describe glowplug choices ;;
    *) _describe glowplug choices || _files ;;
  esac
}
if (( ${+functions[compdef]} )); then compdef _glowplug_complete glowplug; fi
