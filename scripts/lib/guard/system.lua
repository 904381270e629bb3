-- Disks, volumes, accounts and the running machine.

local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

-- By program: the flags that make it erase a device, or true if it always does.
local ERASERS = {
  mkfs = true,
  mke2fs = true,
  mkswap = true,
  mkntfs = true,
  mkdosfs = true,
  newfs = true,
  blkdiscard = true,
  nwipe = true,
  fdisk = true,
  gdisk = true,
  cfdisk = true,
  sfdisk = true,
  pvcreate = true,
  pvremove = true,
  ddrescue = true,
  wipefs = "-a --all -o --offset",
  sgdisk = "-Z --zap-all -z --zap -o --clear -d --delete -n --new",
  badblocks = "-w",
  mdadm = "--zero-superblock --create -C",
  hdparm = "--security-erase --security-erase-enhanced --trim-sector-ranges",
}
-- By program: the subcommands that destroy stored data.
local DESTROYERS = {
  parted = { "rm", "mklabel", "mktable", "mkpart" },
  cryptsetup = { "luksFormat", "luksErase", "erase", "luksKillSlot" },
  nvme = { "format", "sanitize", "delete%-ns" },
  diskutil = { "erase%a+", "zeroDisk", "randomDisk", "secureErase", "partitionDisk", "reformat", "delete%a+" },
  zfs = { "destroy", "rollback" },
  zpool = { "destroy", "labelclear" },
  btrfs = { "su%a* del%a*" },
  lvremove = { "lvremove" },
  vgremove = { "vgremove" },
  lvreduce = { "lvreduce" },
  virsh = { "undefine", "vol%-delete", "vol%-wipe" },
}
local BACKUPS = {
  restic = { "forget", "prune", "key remove" },
  borg = { "delete", "prune", "compact", "recreate", "r%a*%-?delete" },
  tmutil = { "delete%a*", "thinlocalsnapshots" },
  vssadmin = { "delete" },
}
local STOPS_THE_MACHINE = rules.set "shutdown reboot halt poweroff stop-computer restart-computer"
local ERASING_CMDLETS = rules.set "format-volume clear-disk remove-partition initialize-disk diskpart"

local function names_a_device(command)
  for _, word in ipairs(command.argv) do
    if word:find("…", 1, true) or path.normalise(word, command.cwd):find("^/dev/") and word ~= command.argv[1] then
      return true
    end
  end
  return false
end

local function only_looks(command)
  return has(command, "--list --dump --no-act")
    or command.name:find("disk$") and has(command, "-l -d -p")
    or command.name == "wipefs" and has(command, "-n")
end

local function judge(command)
  local name = command.name:match("^(mkfs)%.") or command.name:match("^(newfs)_") or command.name
  local eraser, stored = ERASERS[name], DESTROYERS[name] or BACKUPS[name]
  local erases = eraser and (eraser == true or has(command, eraser)) and not only_looks(command)
  local formats_a_drive = name == "format" and (command.operands[1] or ""):find("^/?%a:/?$")
  if erases and names_a_device(command) or ERASING_CMDLETS[name] or formats_a_drive then
    return block(
      command.name .. " would erase a disk, with all that is on it. Ask the user to do it.",
      "system.erase-disk"
    )
  elseif stored then
    if not rules.mentions(rules.phrase(command), stored) or has(command, "-n") then return end
    if BACKUPS[name] then
      return block(name .. " would delete backups for good. Ask the user to do it.", "system.delete-backup")
    end
    return block(name .. " would destroy a volume's data for good. Ask the user to do it.", "system.destroy-volume")
  elseif name == "wsl" and has(command, "--unregister") then
    return block("this deletes a Linux system with all its files. Ask the user to do it.", "system.destroy-volume")
  elseif name == "gpg" and has(command, "--delete-secret-keys --delete-secret-key --delete-secret-and-public-key") then
    return block(
      "this deletes a private key, and what only it can decrypt. Ask the user to do it.",
      "system.delete-key"
    )
  elseif name == "crontab" and has(command, "-r") then
    return block("this deletes every scheduled job. Ask the user to do it.", "system.crontab")
  elseif (name == "userdel" or name == "deluser") and has(command, "-r --remove --remove-home --remove-all-files") then
    return block("this deletes an account with its files. Ask the user to do it.", "system.delete-account")
  elseif name == "clear-recyclebin" or name == "trash-empty" then
    return ask("this deletes the files in the trash for good. Ask the user to do it.", "system.delete-backup")
  elseif
    STOPS_THE_MACHINE[name] and not has(command, "-c")
    or name == "systemctl" and STOPS_THE_MACHINE[command.operands[1] or ""]
  then
    return ask("this stops the machine, and unsaved work with it. Ask the user to do it.", "system.shutdown")
  elseif name == "killall5" or name == "kill" and #command.argv > 2 and command.argv[#command.argv] == "-1" then
    return block("this kills every process of the user, with their unsaved work. Name the process.", "system.kill-all")
  end
end

local system = {}

function system.knows(name)
  return ERASERS[name] or DESTROYERS[name] or BACKUPS[name] or ERASING_CMDLETS[name] or name == "gpg"
end

function system.command(command)
  local answer = judge(command)
  return answer and not rules.only_pretends(command) and answer
end

return system
