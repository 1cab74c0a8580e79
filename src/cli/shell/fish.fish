# Without glowplug, as after an uninstall, the functions run the bare command.
function _glowplug_start
    if test -x $_glowplug
        $_glowplug run -- $argv
    else
        command $argv
    end
end

function _glowplug_expand
    command -q glowplug; and echo glowplug $argv[1]
end

# fish cannot put a function in the background, so what is typed is expanded. The function serves scripts.
for _glowplug_name in python python3
    if not functions -q $_glowplug_name; and not abbr -q $_glowplug_name
        function $_glowplug_name
            _glowplug_start (status current-function) $argv
        end
        abbr --add $_glowplug_name --function _glowplug_expand 2>/dev/null
    end
end
set -e _glowplug_name

function _glowplug_complete
    set -l before (commandline -opc)
    set -l word (commandline -ct)
    set -l lines ($_glowplug shell --complete -- $before[2..] "$word" 2>/dev/null)
    set -l kind (string split ' ' -- $lines[1])
    if test "$kind[1]" = command
        complete -C (string join ' ' -- (string escape -- $before[(math $kind[2] + 1)..]) "$word")
    else if set -q lines[2]
        printf '%s\n' $lines[2..]
    else if test "$kind[1]" = files
        __fish_complete_path "$word"
    end
end
complete -c glowplug -e
complete -c glowplug -f -a '(_glowplug_complete)'
